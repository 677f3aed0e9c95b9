// Package driver tests jobs on a runner that has ptb as its driver, and the admin's commands.
package driver
