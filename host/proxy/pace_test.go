package proxy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSurveysAreAsPatientAsTheAnswersAreSlow(t *testing.T) {
	p := pace(0).after(time.Millisecond)
	assert.Equal(t, minSurveyTimeout, p.timeout())
	assert.Equal(t, maxSurveyTimeout, p.after(time.Minute).timeout())
	p = p.after(2 * time.Second)
	assert.Equal(t, 6*time.Second, p.timeout())
	assert.Greater(t, p.after(time.Millisecond).timeout(), 5*time.Second)
	for range 60 {
		p = p.after(time.Millisecond)
	}
	assert.Equal(t, minSurveyTimeout, p.timeout())
}
