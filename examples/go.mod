module github.com/bide/bide/examples

go 1.26.0

require (
	github.com/sony/gobreaker/v2 v2.4.0
	go.uber.org/goleak v1.3.0
)

require github.com/stretchr/testify v1.11.1 // indirect

require (
	github.com/gomodule/redigo v1.9.3
	github.com/bide/bide v0.0.0
	go.yaml.in/yaml/v3 v3.0.6
	golang.org/x/sync v0.25.0
	golang.org/x/time v0.16.0
)

replace github.com/bide/bide => ../
