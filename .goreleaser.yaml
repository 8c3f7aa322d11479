version: 2
project_name: bide

before:
  hooks:
    - go run ./cmd/bide/internal/manual build
    - sh -c 'gzip -9nf build/man/*.1'

builds:
  - main: ./cmd/bide
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/bide/bide/cmd/bide/internal/cli.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - LICENSE
      - README.md
      - docs/*.md
      - { src: build/man/*, dst: man, strip_parent: true }
      - { src: build/completions/*, dst: completions, strip_parent: true }

nfpms:
  - formats: [deb]
    section: utils
    maintainer: The bide authors
    license: MIT
    description: Retry programs, time them out, and wait for services
    contents:
      - { src: build/man/*.gz, dst: /usr/share/man/man1/ }
      - { src: build/completions/bide.bash, dst: /usr/share/bash-completion/completions/bide }
      - { src: build/completions/_bide, dst: /usr/share/zsh/vendor-completions/_bide }
      - { src: build/completions/bide.fish, dst: /usr/share/fish/vendor_completions.d/bide.fish }
      - { src: LICENSE, dst: /usr/share/doc/bide/copyright }

snapshot:
  version_template: '{{ .Version }}-snapshot.{{ .ShortCommit }}{{ if .IsGitDirty }}.dirty{{ end }}'

changelog:
  disable: true
