// Package e2e holds the tests and benchmarks that run whole jobs through the built binary.
package e2e
