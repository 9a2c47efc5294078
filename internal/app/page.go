package app

import (
	"net/http"

	"github.com/dispatcher/dispatcher/internal/page"
)

func (a *App) routePage(mux *http.ServeMux) { page.Route(mux, a.access) }
