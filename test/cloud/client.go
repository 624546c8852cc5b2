package cloud

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

// Refusal is an error reply of the daemon.
type Refusal struct {
	Kind    string `json:"kind"`
	Message string `json:"message"` // for the tenant
	Detail  string `json:"detail"`  // for the operator
}

func (r *Refusal) Error() string {
	return strings.TrimSpace(r.Kind + ": " + r.Message + " " + r.Detail)
}

// callDaemon does what the shim does.
func (h *Host) callDaemon(method string, result any, args ...any) error {
	body, err := json.Marshal(Fields{"args": args, "provider": h.Provider})
	if err != nil {
		return err
	}
	if body, err = h.Send(http.MethodPost, "/v1/driver/"+method, body); err != nil || result == nil {
		return err
	}
	return json.Unmarshal(body, &struct {
		Result any `json:"result"`
	}{result})
}

// Get decodes what the daemon shows at a path into result, unless that is nil.
func (h *Host) Get(path string, result any) error {
	body, err := h.Send(http.MethodGet, path, nil)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(body, result)
}

// Send makes any request on the daemon's socket, and returns the body of a successful reply.
func (h *Host) Send(method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, "http://ovnlb"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := h.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode == http.StatusOK {
		return body, err
	}
	var failed struct {
		Error *Refusal `json:"error"`
	}
	if json.Unmarshal(body, &failed) != nil || failed.Error == nil {
		return nil, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, body)
	}
	return nil, failed.Error
}

// Synced is what a sync did to one load balancer.
type Synced struct {
	ID      string   `json:"id"`
	Outcome string   `json:"outcome"`
	Diff    []string `json:"diff"`
	Error   string   `json:"error"`
}

// Sync asks the daemon for a sync with these options, and returns the results by id.
func (h *Host) Sync(options Fields) (map[string]Synced, error) {
	body, err := json.Marshal(options)
	if err != nil {
		return nil, err
	}
	if body, err = h.Send(http.MethodPost, "/v1/sync", body); err != nil {
		return nil, err
	}
	results := map[string]Synced{}
	for text := range bytes.Lines(body) {
		var line struct {
			Synced
			Summary map[string]int `json:"summary"`
		}
		if err := json.Unmarshal(text, &line); err != nil || line.Summary != nil {
			return results, err
		}
		results[line.ID] = line.Synced
	}
	return results, fmt.Errorf("the sync ended without a summary: %s", body)
}

// HoldsNorthLock reports whether the daemon believes that it does.
func (h *Host) HoldsNorthLock() bool {
	text, _ := h.Send(http.MethodGet, "/metrics", nil) // A daemon that does not answer holds nothing.
	return bytes.Contains(text, []byte(`ovnlb_ovsdb_lock_held{database="northbound"} 1`))
}
