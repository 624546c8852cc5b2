package namespace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnnouncementsRepeatOnlyWhileChassisMayMissThem(t *testing.T) {
	start := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	announcements := func(boundAt, announcedAt time.Time) (seconds []int) {
		for second := range 60 {
			now := start.Add(time.Duration(second)*time.Second + time.Millisecond)
			for range 2 { // An actor may look twice in a row.
				if AnnouncementDue(now, boundAt, announcedAt) {
					seconds, announcedAt = append(seconds, second), now
				}
			}
		}
		return seconds
	}
	assert.Equal(t, []int{0, 1, 2, 3, 4}, announcements(start, time.Time{}))
	assert.Equal(t, []int{0, 1, 2, 3, 4}, announcements(start, start.Add(-time.Millisecond)), "a further port")
	assert.Equal(t, []int{0}, announcements(time.Time{}, time.Time{}), "a port that an earlier run plugged in")
}
