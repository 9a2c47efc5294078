package llmbudget

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/llmbudget/schedule"
)

const (
	// Up to maxOwners responses are remembered, for as long as OpenAI keeps them.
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
		return !schedule.Serves(p, client.APIResponses)
	})
}

func ownersMatter(settings *config.Config) bool {
	return settings.SignIn() || len(responseProviders(settings)) > 1
}

type owners struct {
	byID map[string]owner
	// byAgent has each agent's ids, oldest first.
	byAgent map[string][]string
}

func restoreOwners(l *ledger.Ledger) (owners, error) {
	stored, err := ledger.Restore[owner](l, ownersPrefix)
	all := owners{byID: map[string]owner{}, byAgent: map[string][]string{}}
	for _, o := range slices.SortedFunc(maps.Values(stored), func(a, b owner) int { return a.At.Compare(b.At) }) {
		all.add(o)
	}
	return all, err
}

func (all owners) add(o owner) {
	all.byID[o.ID], all.byAgent[o.Agent] = o, append(all.byAgent[o.Agent], o.ID)
}

// evict forgets the oldest response of the agent that has the most, so that a busy agent ends no other's conversation.
func (all owners) evict() (id string) {
	var most []string
	for _, ids := range all.byAgent {
		if len(ids) > len(most) {
			most = ids
		}
	}
	id, agent := most[0], all.byID[most[0]].Agent
	delete(all.byID, id)
	if all.byAgent[agent] = most[1:]; len(most) == 1 {
		delete(all.byAgent, agent)
	}
	return id
}

func (s *Service) remember(o owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known := s.owners.byID[o.ID]; known || len(o.ID) > maxOwnerID {
		return
	}
	if len(s.owners.byID) >= maxOwners {
		s.ledger.Commit(ledger.Delete(ownersPrefix + s.owners.evict()))
	}
	s.owners.add(o)
	s.ledger.Commit(ledger.PutUntil(ownersPrefix+o.ID, o, o.At.Add(ownerAge)))
}

func (s *Service) locate(_ context.Context, id string) (owner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.owners.byID[id], nil
}
