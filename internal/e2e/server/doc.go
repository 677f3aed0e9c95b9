// Package server tests `ptb serve`, and the jobs that call it.
// What a job's script can do on any runner is tested here under the driver too.
package server
