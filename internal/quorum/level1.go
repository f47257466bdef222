package quorum

import "github.com/ebb/ebb/internal/metadata"

// stopsLevel1 reports whether an entry gets the stopPrefix. A node of level 1 would skip a command that it does not know.
func stopsLevel1(command metadata.Command) bool { return command.Raise != nil }
