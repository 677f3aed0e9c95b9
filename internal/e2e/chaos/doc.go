// Package chaos runs whole pipelines with random faults, and checks that ptb keeps its promises.
package chaos
