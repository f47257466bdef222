package flags

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// RefuseRepeats makes it an error to give two values to a flag that takes one,
// in cmd and all commands below it. Left alone, pflag keeps the last in silence.
func RefuseRepeats(cmd *cobra.Command) {
	guard := func(f *pflag.Flag) {
		switch f.Value.(type) {
		case repeatable, *single:
		default:
			f.Value = &single{Value: f.Value}
		}
	}
	cmd.Flags().VisitAll(guard)
	cmd.PersistentFlags().VisitAll(guard)
	for _, sub := range cmd.Commands() {
		RefuseRepeats(sub)
	}
}

// single is a flag that takes one value, which may be repeated.
type single struct {
	pflag.Value
	given *string
}

func (s *single) Set(value string) error {
	if s.given != nil && *s.given != value {
		return fmt.Errorf("takes one value, and was given %q and %q: keep one", *s.given, value)
	}
	s.given = &value
	return s.Value.Set(value)
}
