package app

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
)

const readyPatience = time.Second

// web is the process's HTTP listeners.
type web struct {
	// hooks is nil without http.hooks_listen.
	main, hooks *listener
	certificate *access.Certificate
	running     sync.WaitGroup
}

type listener struct {
	net.Listener
	url    string
	server *http.Server
}

func listen(settings config.HTTP, log *slog.Logger) (w *web, err error) {
	w = &web{}
	if settings.TLS.Cert != "" {
		if w.certificate, err = access.LoadCertificate(settings.TLS.Cert, settings.TLS.Key); err != nil {
			return w, fmt.Errorf("http.tls: %w", err)
		}
	}
	if w.main, err = w.bind("http.listen", settings.Listen, log); err == nil && settings.HooksListen != "" {
		w.hooks, err = w.bind("http.hooks_listen", settings.HooksListen, log)
	}
	return w, err
}

func (w *web) bind(key, address string, log *slog.Logger) (*listener, error) {
	bound, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s: %s is in use: stop what listens there (another dispatcher?), or choose another port", key, address)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	scheme := "http://"
	if w.certificate != nil {
		bound, scheme = tls.NewListener(bound, w.certificate.ServerConfig()), "https://"
	}
	return &listener{Listener: bound, url: scheme + access.DialAddress(bound.Addr().String()), server: newServer(log)}, nil
}

func (w *web) serve(main, hooks http.Handler) {
	for l, handler := range map[*listener]http.Handler{w.main: main, w.hooks: hooks} {
		if l != nil {
			l.server.Handler = boundWrites(handler)
			w.running.Go(func() { _ = l.server.Serve(l.Listener) }) // it ends only when it is shut down
		}
	}
}

func (w *web) reloadCertificate() error {
	if w.certificate == nil {
		return nil
	}
	return w.certificate.Reload()
}

// shutdown takes no new requests, and cuts off those that outlast ctx.
func (w *web) shutdown(ctx context.Context) {
	if w == nil {
		return
	}
	for _, l := range []*listener{w.main, w.hooks} {
		if l != nil {
			w.running.Go(func() {
				_ = l.server.Shutdown(ctx)
				_ = l.server.Close()
				_ = l.Close()
			})
		}
	}
	w.running.Wait()
}

// hookRoutes are those that are safe to expose.
func (a *App) hookRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", a.serveReady)
	a.routeHooks(mux)
	return mux
}

func (a *App) routes() *http.ServeMux {
	mux := a.hookRoutes()
	a.routeCalls(mux)
	a.routeOperator(mux)
	a.routePage(mux)
	return mux
}

// serveReady succeeds while a publish would be stored.
func (a *App) serveReady(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyPatience)
	defer cancel()
	if a.serving.Err() != nil {
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	} else if a.store.Full() || a.broker.Broken() {
		http.Error(w, "the disk is full or failing", http.StatusServiceUnavailable)
	} else if _, err := a.store.Intake.State(ctx); err != nil {
		http.Error(w, "NATS is away", http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n")
	}
}
