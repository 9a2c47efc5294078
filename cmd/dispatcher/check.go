package main

import (
	"cmp"
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/internal/app"
	"github.com/dispatcher/dispatcher/internal/config"
)

const (
	checkPatience = 15 * time.Second
	checksAtOnce  = 4
)

// checkReport is what check finds.
type checkReport struct {
	OK         bool   `json:"ok"`
	File       string `json:"file,omitempty"`
	ConfigHash string `json:"configHash,omitempty"`
	// Mistakes are the config's. With any, nothing else is checked.
	Mistakes []string `json:"mistakes,omitempty"`
	Checks   []*check `json:"checks"`
}

// check is one credential, with one destination or model.
type check struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Type   string `json:"type"`
	Target string `json:"target,omitempty"`
	Error  string `json:"error,omitempty"`

	verify func(context.Context) error
}

func checkCommand(g *globals) *cobra.Command {
	var offline bool
	command := &cobra.Command{
		Use: "check", Short: "Check the config, and each credential and destination, without posting",
		Long: `Check reads the config as serve would, and asks each platform and provider whether it takes the credential.
It posts nothing, spends no tokens and needs no running dispatcher.`,
		Example: `  dispatcher check
  dispatcher check --config next.yaml --offline`,
		Args: takes(), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			report, err := g.planChecks()
			if err != nil {
				if g.json {
					_ = g.report(checkReport{File: g.path, Mistakes: strings.Split(err.Error(), "\n"), Checks: []*check{}}, nil) // err matters more
				}
				return err
			}
			if offline {
				report.Checks = []*check{}
			}
			report.run(command.Context())
			if err = g.report(report, report.show); err == nil && !report.OK {
				return errReported
			}
			return err
		},
	}
	command.Flags().BoolVar(&offline, "offline", false, "check only the config, and make no request")
	return g.reporting(command)
}

func (g *globals) planChecks() (*checkReport, error) {
	settings, err := g.config()
	if err != nil {
		return nil, err
	}
	adapters, err := app.Adapters(settings, io.Discard)
	if err != nil {
		return nil, err
	}
	report := &checkReport{File: settings.Path, ConfigHash: settings.Hash(), Checks: []*check{}}
	for _, name := range channelNames(settings) {
		report.Checks = append(report.Checks, channelChecks(settings.Channels[name], adapters[name])...)
	}
	return report, nil
}

func channelChecks(channel *config.Channel, adapter channels.Adapter) (checks []*check) {
	destinations := channel.AllowTo
	if channel.To != "" || len(destinations) == 0 {
		destinations = append([]string{channel.To}, destinations...)
	}
	for _, to := range destinations {
		if to != "" {
			to, _ = adapter.Destination(to) // app.Adapters has checked it
		}
		checks = append(checks, &check{
			Kind: "channel", Name: channel.Name, Type: string(channel.Type), Target: to,
			verify: func(ctx context.Context) error { return adapter.Verify(ctx, to) },
		})
	}
	return checks
}

func (r *checkReport) run(ctx context.Context) {
	var checking errgroup.Group
	checking.SetLimit(checksAtOnce)
	for _, c := range r.Checks {
		checking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, checkPatience)
			defer cancel()
			err := c.verify(ctx)
			if err != nil {
				c.Error = err.Error()
			}
			return err
		})
	}
	r.OK = checking.Wait() == nil
}

func (r *checkReport) show(v *view) {
	v.line(good("ok "), plain(cmp.Or(r.File, "no config file, so the defaults")), dim("  config "+r.ConfigHash))
	for _, kind := range [][2]string{{"channel", "TO"}, {"provider", "MODEL"}} {
		var rows []row
		for _, c := range r.Checks {
			if result := "ok"; c.Kind == kind[0] {
				if c.Error != "" {
					result = "failed"
				}
				rows = append(rows, cells(plain(c.Name), plain(c.Type), plain(c.Target), state(result)).noting(c.Error))
			}
		}
		v.table([]string{strings.ToUpper(kind[0]), "TYPE", kind[1], "CHECK"}, rows)
	}
	if failed := len(slices.DeleteFunc(slices.Clone(r.Checks), func(c *check) bool { return c.Error == "" })); failed > 0 {
		v.gap()
		v.line(bad(count(failed) + " of " + counted(len(r.Checks), "check") + " failed."))
	}
}
