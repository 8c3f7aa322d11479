// Package integration holds the tests of the root module that need other
// libraries, so that the root module does not require them.
package integration
