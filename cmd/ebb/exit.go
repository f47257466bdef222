package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/lines"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

// Scripts are written against these codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitNo          = 3
	exitUnknown     = 4
	exitInterrupted = 130
)

// errNo ends a command whose result has already said why the answer is no.
var errNo = errors.New("the answer is no")

// usageError is a mistake on the command line, in a variable or in the file.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// advised is an error that knows what the user should do next.
type advised struct {
	error
	advice string
}

func (e advised) Unwrap() error { return e.error }

// prefaced is an error with a sentence that goes before the usual advice for its kind.
type prefaced struct {
	error
	preface string
}

func (e prefaced) Unwrap() error { return e.error }

// advise attaches advice to err if it is of the given kind.
func advise(err, kind error, format string, args ...any) error {
	if !errors.Is(err, kind) {
		return err
	}
	return advised{err, fmt.Sprintf(format, args...)}
}

// classify maps an error to its exit code and to the usual advice for its kind.
func classify(cmd *cobra.Command, err error) (code int, advice string) {
	_, usage := errors.AsType[usageError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitUnknown, ""
	case errors.Is(err, context.Canceled) && cmd.Context() != nil && cmd.Context().Err() != nil:
		return exitInterrupted, ""
	case usage, errors.Is(err, client.ErrInvalid), errors.Is(err, lines.ErrInput):
		return exitUsage, fmt.Sprintf("See `%s --help`.", cmd.CommandPath())
	case untrusted:
		return exitFailed, "Name the certificate's authority with --tls-ca, and use an address that the certificate names."
	case errors.Is(err, client.ErrLogin):
		return exitFailed, "Log in with --user NAME, and the password in --password-file or EBB_PASSWORD; or with --client-cert."
	case errors.Is(err, client.ErrUnreachable):
		return exitFailed, "Name a running node with -b HOST:PORT or EBB_BROKERS, or start one with `ebb serve`."
	case errors.Is(err, client.ErrNotFound) && strings.Contains(err.Error(), "`ebb "):
		return exitFailed, "" // the cluster has named a command itself
	case errors.Is(err, client.ErrNotFound):
		return exitFailed, fmt.Sprintf("`%s` shows what there is.", lister(cmd))
	case errors.Is(err, client.ErrTransactionTimeout):
		return exitNo, "--transaction-timeout allows up to 15m, and `ebb status` shows the cluster's health."
	case errors.Is(err, client.ErrUnavailable):
		return exitNo, "`ebb status` shows what is wrong; try again once it is healthy."
	case errors.Is(err, errNo), errors.Is(err, client.ErrRefused), errors.Is(err, client.ErrCancelled), errors.Is(err, errTimedOut):
		return exitNo, ""
	}
	return exitFailed, ""
}

// lister names the command that lists the things which cmd acts on.
func lister(cmd *cobra.Command) string {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	switch cmd.Name() {
	case "topic", "produce", "consume":
		return "ebb topic list"
	case "group", "config", "user", "txn":
		return "ebb " + cmd.Name() + " list"
	}
	return "ebb status"
}

var errTimedOut = errors.New("timed out")

// waited explains why a wait ended early. goesOn says what continues without it.
func waited(ctx context.Context, err error, goesOn string) error {
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return advised{errTimedOut, goesOn}
	}
	return advised{ctx.Err(), goesOn}
}

// fail reports err and returns the exit code.
func (a *app) fail(cmd *cobra.Command, err error) int {
	code, advice := classify(cmd, err)
	if specific, ok := errors.AsType[advised](err); ok {
		advice = specific.advice
	}
	if p, ok := errors.AsType[prefaced](err); ok {
		advice = strings.TrimSpace(p.preface + " " + advice)
	}
	report := api.Error{Message: strings.ReplaceAll(err.Error(), "\n", "; "), Problems: []api.Problem{}}
	if code == exitInterrupted {
		report.Message = "interrupted"
	}
	if reasons, ok := errors.AsType[*api.Error](err); ok {
		report.Problems = append(report.Problems, reasons.Problems...)
	}
	if a.json && !a.answered {
		_ = view.JSON(a.stdout, report) // stderr and the exit code say it too
	}
	if !errors.Is(err, errNo) {
		a.notef("ebb: %s", report.Message)
		_ = view.Problems("Reason", report.Problems).Print(a.stderr)
	}
	if advice != "" && len(report.Problems) == 0 {
		a.notef("%s", advice)
	}
	return code
}
