// Command dispatcher runs the gateway, and lets operators see and steer it.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/operator"
)

// version is set by the linker for a release.
var version = "dev"

// commands are in the order of the help, under its headings.
var commands = []struct {
	heading string
	makers  []func(*globals) *cobra.Command
}{
	{"Run", []func(*globals) *cobra.Command{
		serveCommand,
		checkCommand,
		reloadCommand,
		sendCommand,
		demoCommand,
		drillCommand,
	}},
	{"See", []func(*globals) *cobra.Command{
		statusCommand,
		budgetCommand,
		explainCommand,
		eventsCommand,
	}},
	{"Mend", []func(*globals) *cobra.Command{
		pauseCommand,
		resumeCommand,
		queueCommand,
		deadCommand,
	}},
}

const (
	exitFailure = 1
	exitUsage   = 2
)

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// usageError is a mistake on the command line that only the command itself can find.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	if build, found := debug.ReadBuildInfo(); found && version == "dev" && strings.HasPrefix(build.Main.Version, "v") {
		version = build.Main.Version
	}
	cobra.EnableCommandSorting = false
	os.Exit(run(rootCommand()))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "dispatcher", Version: version, SilenceUsage: true, SilenceErrors: true,
		Short: "The outbound gateway for AI agents: chat within rate limits, LLM calls within one budget",
		Example: `  dispatcher serve
  dispatcher send console "**hello**"
  dispatcher status --watch`,
	}
	root.SetFlagErrorFunc(suggestFlag)
	passJSON(root)
	shared := newGlobals(root)
	for _, group := range commands {
		root.AddGroup(&cobra.Group{ID: group.heading, Title: group.heading + ":"})
		for _, maker := range group.makers {
			command := maker(shared)
			command.GroupID = group.heading
			root.AddCommand(command)
		}
	}
	return root
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, found := errors.AsType[*pflag.NotExistError](err)
	if !found {
		return err
	}
	if unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("%w: put -- before an argument that starts with a dash", err)
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return fmt.Errorf("%w: did you mean --%s?", err, config.Nearest(unknown.GetSpecifiedName(), names))
}

// run gives the exit status. Whatever fails before a command has begun is wrong usage.
func run(root *cobra.Command) int {
	var begun bool
	noteBeginning(root, &begun)
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if errors.Is(err, errReported) {
		return exitFailure
	}
	var v view
	for i, line := range strings.Split(strings.TrimSpace(err.Error()), "\n") {
		if i == 0 {
			v.line(bad("dispatcher: "), plain(line))
		} else if line != "" {
			v.line(plain("  " + strings.TrimSpace(line)))
		}
	}
	status := exitFailure
	if _, misused := errors.AsType[usageError](err); misused || !begun {
		status = exitUsage
		v.line(dim("See `" + command.CommandPath() + " --help`."))
	}
	_ = v.print(root.ErrOrStderr()) // there is nowhere else to say it
	return status
}

func noteBeginning(command *cobra.Command, begun *bool) {
	if work := command.RunE; work != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			*begun = true
			return work(command, args)
		}
	}
	for _, child := range command.Commands() {
		noteBeginning(child, begun)
	}
}

// parentCommand only holds others.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use + " COMMAND", Short: short,
		RunE: func(_ *cobra.Command, args []string) error {
			var names []string
			for _, child := range children {
				names = append(names, child.Name())
			}
			if len(args) == 0 {
				return usagef("%s needs a command: %s", use, strings.Join(names, ", "))
			}
			return usageError{operator.Unknown("command", args[0], names)}
		},
	}
	passJSON(parent)
	parent.AddCommand(children...)
	return parent
}

// takes checks the count of arguments, and names what is missing.
func takes(names ...string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s needs %s", command.Name(), strings.Join(names[len(args):], " and "))
		}
		if len(args) > len(names) {
			return fmt.Errorf("%.40q is one argument too many: put quotes round one that has spaces", args[len(names)])
		}
		return nil
	}
}
