package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

// previewFlag adds --dry-run to a command that changes settings.
func previewFlag(cmd *cobra.Command) *bool {
	dryRun := cmd.Flags().Bool("dry-run", false, "check the change and say which records it would delete; changes nothing")
	flags.TypedOnly(cmd.Flags(), "dry-run")
	return dryRun
}

// foresee returns what to say once some settings have been changed. It must be called before, while the records are still there.
// The change is not held back for want of a figure, since whoever may make it need not be allowed to see sizes.
func foresee(changes map[string]string, preview func() (api.Preview, error)) view.Text {
	if !mayDelete(changes) {
		return nil
	}
	p, err := preview()
	if err != nil {
		return view.Linef("It is unknown whether this deletes records: %v.", err)
	}
	return view.Deleting(p)
}

func mayDelete(changes map[string]string) bool {
	for key := range changes {
		switch strings.TrimPrefix(key, "default-") {
		case "retention.ms", "retention.bytes", "cleanup.policy":
			return true
		}
	}
	return false
}

// tryAlteration is the dry run of `ebb topic alter`.
func (a *app) tryAlteration(ctx context.Context, c *client.Client, names []string, o client.TopicOptions) error {
	job, err := c.CheckAlterTopics(ctx, names, o)
	if err != nil {
		return a.answerJob(job, err)
	}
	preview := api.Preview{Topics: []api.TopicPreview{}}
	if mayDelete(o.Config) {
		preview, err = c.PreviewTopicSettings(ctx, names, o.Config)
		if err != nil {
			return err
		}
	}
	return answer(a, preview, view.DryRun(preview))
}
