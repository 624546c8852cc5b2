package octavia

import (
	"context"
	"fmt"
	"net/http"

	"ovnlb/messages"
)

// ReportStatistics replaces the statistics of some listeners.
func (a DriverAgent) ReportStatistics(ctx context.Context, statistics []messages.Statistics) error {
	var reply struct {
		Code  int    `json:"status_code"`
		Fault string `json:"fault_string"`
	}
	update := map[messages.Kind][]messages.Statistics{messages.KindListener: statistics}
	if err := exchange(ctx, a.StatsSocket, exchangeTimeout, update, &reply); err != nil {
		return fmt.Errorf("reporting statistics: %w", err)
	}
	if reply.Code != http.StatusOK {
		return fmt.Errorf("statistics %w by Octavia: %.300s", messages.ErrRefused, reply.Fault)
	}
	return nil
}

// Statistics returns what Octavia has for a listener.
func (r REST) Statistics(ctx context.Context, listenerID string) (messages.Counters, error) {
	var shown struct {
		Stats messages.Counters `json:"stats"`
	}
	err := r.get(ctx, &shown, nil, "listeners", listenerID, "stats")
	return shown.Stats, err
}
