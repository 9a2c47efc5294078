package app_test

import (
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/internal/app"
	"github.com/dispatcher/dispatcher/internal/broker/brokertest"
)

// hide takes the intake's directory away. The server reports that before it calls it a write error.
func (d *onDisk) hide() (mend func()) {
	files := d.intakeFiles()
	d.must(os.Rename(files, files+".away"))
	return func() { d.must(os.Rename(files+".away", files)) }
}

// The server reports these faults while it holds a stream's lock, so a log that blocks is a deadlock to it.
func TestAHungServerEndsTheDispatcherAndLosesNothing(t *testing.T) {
	t.Parallel()
	for report, fault := range map[string]func(*onDisk) func(){
		"Critical write error": (*onDisk).obstruct,
		"failed to store":      (*onDisk).hide,
	} {
		t.Run(report, func(t *testing.T) {
			held := make(chan struct{})
			release := sync.OnceFunc(func() { close(held) })
			defer release()
			d := startOnDisk(t, func(options *app.Options) {
				options.HangPatience = 6 * time.Second
				options.Log = slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
					if attr.Key == "detail" && strings.Contains(attr.Value.String(), report) {
						<-held
					}
					return attr
				}}))
			})
			waiting, err := d.send("accepted")
			d.must(err)
			mend := fault(d)
			d.flood()
			select {
			case <-d.app.Done():
			case <-d.ctx.Done():
				t.Fatal("the dispatcher waits for ever")
			}
			if err := d.app.Stop(); err == nil || !strings.Contains(err.Error(), "hangs") || !strings.Contains(err.Error(), "start again") {
				t.Fatalf("it ends with %v", err)
			}

			mend()
			release()
			brokertest.Eventually(t, "the data directory", func() bool { return d.start(d.app.Config()) == nil })
			d.resume()
			d.delivers(waiting)
		})
	}
}
