package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/rehearsal"
)

func drillCommand(g *globals) *cobra.Command {
	return g.reporting(&cobra.Command{
		Use: "drill", Short: "Rehearse your config under overload and failure, against fakes",
		Long: `Drill plays a burst, a slow recovery, cancellations, 429s, 5xx and invalid answers through a copy of your config, against
fakes that enforce its limits. It needs no secret, contacts nothing real, and leaves a running dispatcher and its data alone.
It exits with 1 if a secret or prompt leaks, a call leaves its chain, a limit is exceeded, or work is lost or duplicated.`,
		Example: `  dispatcher drill
  dispatcher drill --config next.yaml --json`,
		Args: takes(), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			var unset []string
			settings, err := g.load(func(path string) (settings *config.Config, err error) {
				settings, unset, err = rehearsal.Load(path)
				return settings, err
			})
			if err != nil {
				return err
			}
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			if _, _, watched := terminalSize(command.ErrOrStderr()); watched {
				narrator{command.ErrOrStderr()}.hanging(plain(""), dim("Rehearsing against fakes. This takes up to about 15 seconds."))
			}
			report, err := rehearsal.Drill(ctx, rehearsal.DrillOptions{Config: settings, Version: version})
			if ctx.Err() != nil {
				return errors.New("the drill was interrupted")
			}
			if err != nil {
				return err
			}
			report.Unset = unset
			return g.reportDrill(report)
		},
	})
}

func (g *globals) reportDrill(report *rehearsal.Report) error {
	err := g.report(report, func(v *view) {
		v.line(strong(cmp.Or(report.File, "no config file, so the defaults")), dim("  version "+report.Version+"  config "+report.ConfigHash))
		if len(report.Unset) > 0 {
			v.note("Not set, so status will show another hash: " + strings.Join(report.Unset, ", "))
		}
		showScenes(v, report.Scenes)
		showFindings(v, report.Findings)
	})
	if err == nil && !report.OK {
		return errReported
	}
	return err
}

func showScenes(v *view, scenes []rehearsal.Scene) {
	var rows []row
	expired := false
	for _, scene := range scenes {
		name := scene.Name
		for _, t := range scene.Tallies {
			through, how := "channel "+t.Channel, "in "+counted(t.Posts, "post")
			if t.Channel == "" {
				through, how = "chain "+t.Chain, "by "+countsOf(t.Providers)
			}
			if t.Sent == 0 {
				how = ""
			}
			if t.Refused > 0 {
				how = strings.TrimPrefix(how+"; "+countsOf(t.Endings), "; ")
			}
			rows = append(rows, cells(strong(name), plain(through), tally(t.Offered), tally(t.Sent), tally(t.Delayed), tally(t.Refused), dim(how)))
			name, expired = "", expired || t.Endings["expired"] > 0
		}
	}
	v.table([]string{"SCENE", "THROUGH", ">OFFERED", ">SENT", ">DELAYED", ">REFUSED", "HOW"}, rows)
	v.gap()
	legend := "Delayed is sent after more than a second."
	if expired {
		legend += fmt.Sprintf(" Expired found no room within the drill's ttl of %s.", rehearsal.DefaultTTL)
	}
	v.lines = append(v.lines, line{tail: dim(legend).String()})
}

func countsOf(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, name+" "+count(counts[name]))
	}
	return strings.Join(parts, ", ")
}

func showFindings(v *view, findings []rehearsal.Finding) {
	var rows []row
	for _, f := range findings {
		rows = append(rows, cells(bad(string(f.Check)), plain(f.Scene), tally(f.Count), plain(f.Detail)))
	}
	v.table([]string{"FINDING", "SCENE", ">TIMES", "FIRST"}, rows)
	v.gap()
	if len(findings) > 0 {
		v.line(bad("failed "), plain(counted(len(findings), "finding")))
		return
	}
	v.lines = append(v.lines, line{good("ok ").String(),
		"No secret or prompt in a log, no call outside its chain, no limit exceeded, nothing lost or duplicated."})
}
