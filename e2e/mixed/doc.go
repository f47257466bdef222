// Package mixed tests that nodes of the last release run beside those of this
// source. It builds that release from the repository's history, so it is behind
// the build tag mixed. `make mixed` runs it.
package mixed
