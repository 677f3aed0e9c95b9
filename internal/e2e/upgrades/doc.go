// Package upgrades tests that this version opens what a release stored.
package upgrades
