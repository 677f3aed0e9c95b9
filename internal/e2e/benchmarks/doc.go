// Package benchmarks measures whole jobs and servers. `make bench` runs it.
package benchmarks
