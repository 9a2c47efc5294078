package e2e_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/testing/fakellm"
	"github.com/dispatcher/dispatcher/testing/harness"
)

// These take real time and report one run's figures: use -benchtime 1x.

func BenchmarkLLMBudgetUse(b *testing.B) {
	for _, window := range []time.Duration{time.Second, 2 * time.Second} {
		b.Run(window.String(), func(b *testing.B) {
			for b.Loop() {
				a := fakeGPT(b, fakellm.Config{Window: window, TPM: 30_000, Latency: 100 * time.Millisecond, Answer: uses(900, 100)})
				startLLM(b, llmConfig("", a.with(limitedTo30k(window)))).burst(evenCalls(200))
				// The last call can start six windows after the first at best.
				calls := a.Calls()
				b.ReportMetric(100*6*window.Seconds()/calls[len(calls)-1].At.Sub(calls[0].At).Seconds(), "%used")
				b.ReportMetric(float64(a.Stats().Throttled), "429s")
				b.ReportMetric(float64(a.Stats().PeakTokens), "peak-tokens")
			}
		})
	}
}

func BenchmarkLLMWrongEstimates(b *testing.B) {
	for b.Loop() {
		a := fakeGPT(b, fakellm.Config{Window: time.Second, TPM: 30_000, Latency: 100 * time.Millisecond, Tokenizer: oddTokenizer})
		startLLM(b, llmConfig("", a.with(limitedTo30k(time.Second)))).burst(mixedCalls(400))
		b.ReportMetric(100*float64(a.Stats().Throttled)/float64(a.Stats().Calls), "%429s")
	}
}

func BenchmarkLLMHiddenConcurrency(b *testing.B) {
	const phase, latency, callers = 10 * time.Second, 100 * time.Millisecond, 100
	for b.Loop() {
		a := fakeGPT(b, fakellm.Config{Concurrency: 40, Latency: latency, Forget: true})
		d := startLLM(b, llmConfig("", a), harness.LogLevel(slog.LevelInfo))
		ctx, stop := context.WithCancel(d.Context())
		var running sync.WaitGroup
		for caller := range callers {
			running.Go(func() {
				for i := 0; ctx.Err() == nil; i++ {
					if answer := d.postWhile(ctx, chatPath, chatBody(fmt.Sprint(caller, i))); answer.status != http.StatusOK && ctx.Err() == nil {
						b.Errorf("%+v", answer)
					}
				}
			})
		}
		possible := 0.0
		for _, limit := range []int{40, 8, 40} {
			a.SetConcurrency(limit)
			possible += float64(limit) * float64(phase/latency)
			time.Sleep(phase)
		}
		stats := a.Stats()
		stop()
		running.Wait()
		b.ReportMetric(100*float64(stats.Answered)/possible, "%throughput")
		b.ReportMetric(100*float64(stats.Throttled)/float64(stats.Calls), "%429s")
	}
}
