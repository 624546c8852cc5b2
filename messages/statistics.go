package messages

// Statistics are one listener's, as Octavia takes them.
type Statistics struct {
	ListenerID string `json:"id"`
	Counters
	Active uint64 `json:"active_connections"`
}
