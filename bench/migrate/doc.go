// Package migrate holds the Go code of docs/migrating.md, as tests. It is in
// this module because it imports the libraries that users migrate from.
package migrate
