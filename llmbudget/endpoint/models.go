package endpoint

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
)

// model has the fields of both vendors. Each SDK passes over the other's.
type model struct {
	ID          string    `json:"id"`
	Object      string    `json:"object"`
	Created     int64     `json:"created"`
	OwnedBy     string    `json:"owned_by"`
	Type        string    `json:"type"`
	DisplayName string    `json:"display_name"`
	CreatedAt   time.Time `json:"created_at"`
}

type modelList struct {
	Object  string  `json:"object"`
	Data    []model `json:"data"`
	HasMore bool    `json:"has_more"`
	FirstID *string `json:"first_id"`
	LastID  *string `json:"last_id"`
}

// modelsFor lists the names that lead an agent somewhere: its chains, and the models of the providers.
func modelsFor(settings *config.Config, agent string) []model {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(settings.Models.Chains)), func(chain string) bool { return !settings.MayUseChain(agent, chain) })
	for _, p := range settings.Models.Providers {
		chain := ""
		if slices.Contains(settings.Models.Chains[config.DefaultChain], p.Name) {
			chain = config.DefaultChain
		}
		if p.Model != "" && settings.MayUseChain(agent, chain) && !slices.Contains(names, p.Model) {
			names = append(names, p.Model)
		}
	}
	models := make([]model, len(names))
	for i, name := range names {
		models[i] = model{ID: name, Object: "model", OwnedBy: "dispatcher", Type: "model", DisplayName: name, CreatedAt: time.Unix(0, 0).UTC()}
	}
	return models
}

func (e *Endpoint) serveModels(x *exchange) {
	list := modelList{Object: "list", Data: modelsFor(e.Config(), x.call.Ref.Agent)}
	if len(list.Data) > 0 {
		list.FirstID, list.LastID = &list.Data[0].ID, &list.Data[len(list.Data)-1].ID
	}
	body, _ := json.Marshal(list)
	x.finish(client.Result{Status: client.StatusCompleted, Response: body})
}

func (e *Endpoint) serveModel(x *exchange) {
	for _, m := range modelsFor(e.Config(), x.call.Ref.Agent) {
		if m.ID == x.request.PathValue("id") {
			body, _ := json.Marshal(m)
			x.finish(client.Result{Status: client.StatusCompleted, Response: body})
			return
		}
	}
	x.refuse(http.StatusNotFound, "unknown_model", "No chain or provider has that name. GET /v1/models lists them.")
}
