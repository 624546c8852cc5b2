package placer

// queue holds the load balancers to look at. The urgent ones come first, so that no user waits for
// the thousands of proxies of a lost host.
type queue struct {
	urgent, others []string
	// queued says of each whether it is urgent. The lists may also hold ids that have already been taken.
	queued map[string]bool
}

func (q *queue) add(id string, urgent bool) {
	wasUrgent, known := q.queued[id]
	if known && (wasUrgent || !urgent) {
		return
	}
	if q.queued == nil {
		q.queued = map[string]bool{}
	}
	if q.queued[id] = urgent; urgent {
		q.urgent = append(q.urgent, id)
	} else {
		q.others = append(q.others, id)
	}
}

func (q *queue) length() int { return len(q.queued) }

// take returns the next one. The queue must not be empty.
func (q *queue) take() (id string) {
	for known := false; !known; _, known = q.queued[id] {
		if len(q.urgent) > 0 {
			id, q.urgent = q.urgent[0], q.urgent[1:]
		} else {
			id, q.others = q.others[0], q.others[1:]
		}
	}
	if delete(q.queued, id); len(q.queued) == 0 {
		*q = queue{}
	}
	return id
}
