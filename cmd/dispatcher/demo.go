package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/dispatcher/dispatcher/internal/rehearsal"
)

const (
	// readingPause comes before each scene on a terminal.
	readingPause = 2 * time.Second
	maxLinger    = time.Hour
	// postLines is how much of a post is shown.
	postLines = 3
)

func demoCommand(*globals) *cobra.Command {
	var once bool
	command := &cobra.Command{
		Use: "demo", Short: "Show it all working against fakes, with no config or credential",
		Long: `Demo runs a dispatcher on free ports, with fake chats and providers. A few agents show a packed burst, a folded
webhook storm, a failover and a halted loop. On a terminal it then keeps serving, for you to try, until Ctrl-C or for an hour.`,
		Example: `  dispatcher demo
  dispatcher demo --once`,
		Args: takes(), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilInterrupted(command.Context())
			defer stop()
			_, _, watched := terminalSize(command.OutOrStdout())
			if err := runDemo(ctx, narrator{command.OutOrStdout()}, watched, watched && !once); ctx.Err() == nil {
				return err
			}
			return nil
		},
	}
	command.Flags().BoolVar(&once, "once", false, "end after the scenes")
	return command
}

// untilInterrupted lets a rehearsal remove its temporary data, also when its terminal or its reader has gone.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE)
	return ctx, stop
}

func runDemo(ctx context.Context, tell narrator, watched, linger bool) error {
	demo, err := rehearsal.StartDemo(ctx, version, tell)
	if err != nil {
		return err
	}
	defer demo.Close()
	tell.print(func(v *view) {
		v.line(strong("Dispatcher demo"), dim("  a real dispatcher, with fake chats and providers"))
		v.line(plain("Watch it on the page: "), strong(demo.URL()+"/"))
	})
	var pause time.Duration
	if watched {
		pause = readingPause
	}
	if err := demo.Play(ctx, pause); err != nil || !linger {
		return err
	}
	tell.invite(demo.URL())
	ctx, cancel := context.WithTimeout(ctx, maxLinger)
	defer cancel()
	return demo.Linger(ctx)
}

// narrator prints the demo.
type narrator struct{ out io.Writer }

func (n narrator) print(show func(*view)) {
	var v view
	show(&v)
	_ = v.print(n.out) // the scenes are checked whether or not they are read
}

// hanging prints text that wraps under itself.
func (n narrator) hanging(head, text span) {
	n.print(func(v *view) { v.lines = append(v.lines, line{head.String(), text.String()}) })
}

func (n narrator) Scene(number, of int, title string) {
	n.print(func(v *view) {
		v.line()
		v.line(dim(fmt.Sprintf("%d/%d ", number, of)), strong(title))
	})
}

func (n narrator) Say(text string) { n.hanging(plain("    "), plain(text)) }

func (n narrator) Proved(text string) { n.hanging(good("  ✓ "), good(text)) }

func (n narrator) Post(chat, text string) {
	lines := slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
	for i, text := range lines {
		head := dim(fmt.Sprintf("    %10s │ ", chat))
		if chat = ""; i == postLines-1 && len(lines) > postLines {
			n.hanging(head, dim("… and "+counted(len(lines)-i, "more line")+" in this post"))
			return
		}
		n.hanging(head, plain(text))
	}
}

func (n narrator) invite(url string) {
	n.print(func(v *view) {
		v.line()
		v.line(strong("Your turn."), plain(" It is still running, with a little traffic. Open "), strong(url+"/"))
		v.line(plain("or, in another terminal:"))
		v.line()
		for _, command := range []string{"status --watch", "budget", `send ops "Hello from me"`, "resume --agent " + rehearsal.Looper + " --discard"} {
			v.line(plain("    "+shellWord(os.Args[0])+" "+command), dim(" --server "+url))
		}
		v.line()
		v.line(dim("New posts appear below. Ctrl-C ends the demo and removes its data."))
	})
}
