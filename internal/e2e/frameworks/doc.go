// Package frameworks tests ptb with the real test frameworks.
package frameworks
