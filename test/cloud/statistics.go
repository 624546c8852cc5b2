package cloud

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// Statistics returns every value that a listener has been given, oldest first.
func (o *Octavia) Statistics(listenerID string) []messages.Statistics {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.statistics[listenerID])
}

// answerStatistics replaces a listener's statistics, whatever they were.
func (o *Octavia) answerStatistics(body []byte) (any, error) {
	var update struct {
		Listeners []messages.Statistics `json:"listeners"`
	}
	if err := json.Unmarshal(body, &update); err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, own := range update.Listeners {
		o.statistics[own.ListenerID] = append(o.statistics[own.ListenerID], own)
	}
	return Fields{"status_code": http.StatusOK}, nil
}

func (o *Octavia) showStatistics(r request, _ *tree) reply {
	var last messages.Statistics
	if all := o.statistics[r.PathValue("id")]; len(all) > 0 {
		last = all[len(all)-1]
	}
	return reply{http.StatusOK, Fields{"stats": last}}
}
