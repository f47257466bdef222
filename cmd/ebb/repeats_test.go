package main

import (
	"io"
	"strings"
	"testing"

	"github.com/ebb/ebb/cmd/ebb/internal/flags"
)

func TestNoValueOfAFlagIsDroppedOrMisread(t *testing.T) {
	for line, want := range map[string]string{
		"serve --listen 127.0.0.1:1 --listen 127.0.0.1:2": "--listen: takes one value",
		"serve --advertise a:1 --advertise b:1":           "--advertise: takes one value",
		"serve --pprof --pprof=false":                     "--pprof: takes one value",
		"topic create -p 1 --partitions 2":                "--partitions: takes one value",
		"drain --rate 50":                                 "needs its unit",
		"drain --rate 50B/s":                              "",
		"serve --rack a --rack a --join a:1 --join b:1":   "",
	} {
		cmd, args, err := (&app{stdout: io.Discard}).rootCommand().Find(strings.Fields(line))
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		if err := cmd.ParseFlags(args); err != nil {
			got = flags.Explain(cmd, err).Error()
		}
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
