package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALinkExpiresSoonAfterItsFirstUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed strings.Builder
		l := newLogin(&printed)
		logsIn := func(link string) bool {
			w := httptest.NewRecorder()
			l.exchange(w, httptest.NewRequest(http.MethodGet, link, nil))
			return w.Header().Get("Set-Cookie") != ""
		}
		first := l.link()
		time.Sleep(24 * time.Hour)
		assert.True(t, logsIn(first))
		time.Sleep(linkGrace + time.Second)
		assert.False(t, logsIn(first))
		assert.False(t, logsIn(first))
		assert.Equal(t, 1, strings.Count(printed.String(), l.link()))
		assert.True(t, logsIn(l.link()))
	})
}
