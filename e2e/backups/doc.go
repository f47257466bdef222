// Package backups loses whole clusters of real processes, and brings them back from a backup or from their shared store.
package backups
