// Package deploy holds the files in deploy/ against real nodes, with no container and no service manager.
// interop/deploy runs them under the programs that they are written for.
package deploy
