# Functions shared by the scripts in this directory, which run from the repository's root.

root_module=github.com/bide/bide

# list_modules prints the directory of each module.
list_modules() { git ls-files '*go.mod' | xargs -n1 dirname; }

# run_with_local_module runs a command outside the workspace, with the root
# module fetched from this repository.
run_with_local_module() {
	GOWORK=off GOPRIVATE=$root_module GIT_CONFIG_COUNT=1 \
		GIT_CONFIG_KEY_0="url.file://$PWD.insteadOf" GIT_CONFIG_VALUE_0="https://$root_module" "$@"
}
