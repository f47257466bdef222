package quorum

import (
	"context"
	"fmt"
	"log/slog"
)

// libraryLogger adapts slog for raft and Pebble. What they call information or
// a warning is routine to an operator, who is told of leaders by the Node.
type libraryLogger struct{ *slog.Logger }

// brokenInvariant is the panic by which a library gives up. The Node turns it into the error that stops it.
type brokenInvariant string

func catchBrokenInvariant(err *error) {
	switch failure := recover().(type) {
	case nil:
	case brokenInvariant:
		*err = fmt.Errorf("metadata log: %s", failure)
	default:
		panic(failure)
	}
}

func (l libraryLogger) Debug(...any)                {}
func (l libraryLogger) Debugf(string, ...any)       {}
func (l libraryLogger) Info(v ...any)               { l.Infof("%s", fmt.Sprint(v...)) }
func (l libraryLogger) Warning(v ...any)            { l.Info(v...) }
func (l libraryLogger) Warningf(f string, v ...any) { l.Infof(f, v...) }
func (l libraryLogger) Error(v ...any)              { l.Logger.Error(fmt.Sprint(v...)) }
func (l libraryLogger) Errorf(f string, v ...any)   { l.Logger.Error(fmt.Sprintf(f, v...)) }
func (l libraryLogger) Fatal(v ...any)              { l.Panic(v...) }
func (l libraryLogger) Fatalf(f string, v ...any)   { l.Panicf(f, v...) }
func (l libraryLogger) Panic(v ...any)              { panic(brokenInvariant(fmt.Sprint(v...))) }
func (l libraryLogger) Panicf(f string, v ...any)   { l.Panic(fmt.Sprintf(f, v...)) }

func (l libraryLogger) Infof(f string, v ...any) {
	if l.Enabled(context.Background(), slog.LevelDebug) {
		l.Logger.Debug(fmt.Sprintf(f, v...))
	}
}
