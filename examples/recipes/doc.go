// Package recipes holds the Go code of docs/recipes.md, as tests.
package recipes
