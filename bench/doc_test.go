// Package bench measures tfcache beside its peers, in one run, and prints the
// tables of docs/performance.md. Run it with "make bench", on a quiet Linux machine.
package bench
