package llmbudget

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

const (
	// The newest maxOwners responses are remembered, for as long as OpenAI keeps them.
	maxOwners    = 20_000
	ownerAge     = 30 * 24 * time.Hour
	maxOwnerID   = 256
	ownersPrefix = "llm/response/"
)

// owner says where a response of the Responses API lives, and whose it is. Provider is empty if that is not known.
type owner struct {
	ID       string    `json:"id"`
	Provider string    `json:"provider,omitempty"`
	Agent    string    `json:"agent,omitempty"`
	At       time.Time `json:"at"`
}

func responseProviders(settings *config.Config) []*config.Provider {
	return slices.DeleteFunc(slices.Clone(settings.Models.Providers), func(p *config.Provider) bool {
		return !dialect.Vendor(p.Type).Serves(client.APIResponses)
	})
}

func ownersMatter(settings *config.Config) bool {
	return settings.SignIn() || len(responseProviders(settings)) > 1
}

type owners struct {
	byID map[string]owner
	// order has the ids, oldest first.
	order []string
}

func restoreOwners(l *ledger.Ledger) (owners, error) {
	byID, err := ledger.Restore[owner](l, ownersPrefix)
	order := slices.SortedFunc(maps.Keys(byID), func(a, b string) int { return byID[a].At.Compare(byID[b].At) })
	return owners{byID, order}, err
}

func (s *Service) remember(o owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.owners.byID[o.ID]; known || len(o.ID) > maxOwnerID {
		return
	}
	s.owners.byID[o.ID], s.owners.order = o, append(s.owners.order, o.ID)
	s.ledger.Commit(ledger.PutUntil(ownersPrefix+o.ID, o, o.At.Add(ownerAge)))
	if oldest := s.owners.order[0]; len(s.owners.order) > maxOwners {
		delete(s.owners.byID, oldest)
		s.owners.order = s.owners.order[1:]
		s.ledger.Commit(ledger.Delete(ownersPrefix + oldest))
	}
}

func (s *Service) locate(_ context.Context, id string) (owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owners.byID[id], nil
}

// GetResponse fetches a response of the Responses API from the provider that has it.
func (g *Gateway) GetResponse(ctx context.Context, agent, id string) client.Result {
	return g.visitResponse(ctx, agent, id, dialect.Target.GetResponse)
}

// CancelResponse cancels a background job at the provider that has it.
func (g *Gateway) CancelResponse(ctx context.Context, agent, id string) client.Result {
	return g.visitResponse(ctx, agent, id, dialect.Target.CancelResponse)
}

func (g *Gateway) visitResponse(ctx context.Context, agent, id string, prepare func(dialect.Target, string) *dialect.Exchange) client.Result {
	settings := g.config()
	providers := responseProviders(settings)
	if ownersMatter(settings) {
		o, err := g.office().locate(ctx, id)
		if err != nil {
			return noHolder()
		}
		providers = slices.DeleteFunc(providers, func(p *config.Provider) bool {
			return o.Provider != "" && o.Provider != p.Name || settings.SignIn() && o.Agent != agent
		})
	}
	result := unknownResponse()
	for _, provider := range providers {
		answer, failure := fetch(ctx, g.transport, prepare(targetOf(provider), id), pollTimeout)
		if failure == nil || answer.Status == "failed" {
			return client.Result{Status: client.StatusCompleted, Provider: provider.Name, Response: answer.Body}
		}
		if failure.Status != http.StatusNotFound {
			result = failureResult(provider.Name, failure)
		}
	}
	return result
}

func unknownResponse() client.Result {
	return client.Result{
		Status: client.StatusRejected, Reason: "unknown_response", HTTPStatus: http.StatusNotFound,
		Error: "No response with that id is known for this agent. Use the id of one that it made through this dispatcher.",
	}
}
