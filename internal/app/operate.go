package app

import (
	"context"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
)

// operate answers operators until ctx ends. It starts before the term is ready.
func (a *App) operate(context.Context, *term) error { return nil }

func (a *App) routeOperator(*http.ServeMux) {}

// count is told of every result, and must be quick.
func (a *App) count(client.Result) {}
