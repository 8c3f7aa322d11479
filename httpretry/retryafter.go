package httpretry

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// ParseRetryAfter returns the pause that resp requests, and whether it requests
// one. It takes the first valid hint of:
//
//   - Retry-After-Ms or X-Ms-Retry-After-Ms, in milliseconds;
//   - Retry-After, in seconds, or as an HTTP or RFC 3339 date;
//   - the latest reset of an exhausted quota, from RateLimit or from a pair of
//     headers such as X-RateLimit-Remaining and X-RateLimit-Reset.
//
// A date is measured against resp's Date header, if it has one. A date in the
// past gives zero. A negative or malformed value is ignored.
func ParseRetryAfter(resp *http.Response) (time.Duration, bool) {
	header := resp.Header
	for _, name := range []string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		if milliseconds, ok := parseNumber(header.Get(name)); ok {
			return convertSeconds(milliseconds / 1000), true
		}
	}
	if seconds, ok := parseNumber(header.Get("Retry-After")); ok {
		return convertSeconds(seconds), true
	}
	if date, ok := parseDate(header.Get("Retry-After")); ok {
		return max(date.Sub(getServerTime(header)), 0), true
	}
	return parseQuotaReset(resp)
}

// parseQuotaReset returns the time until every exhausted quota has been reset.
func parseQuotaReset(resp *http.Response) (longest time.Duration, found bool) {
	addQuota := func(remaining, reset string) {
		count, hasCount := parseNumber(remaining)
		// Servers send the reset with every response, so it is a hint only at the limit.
		if hasCount && count < 1 || remaining == "" && resp.StatusCode == http.StatusTooManyRequests {
			if pause, ok := parseReset(reset, resp.Header); ok {
				longest, found = max(longest, pause), true
			}
		}
	}
	for name := range resp.Header {
		// RateLimit-Reset, X-RateLimit-Reset, X-Rate-Limit-Reset, and those with
		// the name of a quota, such as X-RateLimit-Reset-Tokens.
		name = strings.ToLower(name)
		if !strings.Contains(name, "ratelimit") && !strings.Contains(name, "rate-limit") || !strings.Contains(name, "-reset") {
			continue
		}
		if resp.Header.Get(name+"-after") == "" { // that one does not depend on clocks
			remainingName := strings.Replace(strings.TrimSuffix(name, "-after"), "-reset", "-remaining", 1)
			addQuota(resp.Header.Get(remainingName), resp.Header.Get(name))
		}
	}

	// The IETF draft has `"name";r=0;t=30, …`, and had `limit=9, remaining=0, reset=30`.
	field := strings.Join(resp.Header.Values("Ratelimit"), ",")
	for quota := range strings.SplitSeq(field, ",") {
		addQuota(findParameter(quota, ";", "r"), findParameter(quota, ";", "t"))
	}
	addQuota(findParameter(field, ",", "remaining"), findParameter(field, ",", "reset"))
	return longest, found
}

func findParameter(list, separator, name string) string {
	for parameter := range strings.SplitSeq(list, separator) {
		if key, value, _ := strings.Cut(parameter, "="); strings.EqualFold(strings.TrimSpace(key), name) {
			return value
		}
	}
	return ""
}

// A reset of at least three years is a Unix time, and one of at least three
// thousand years is a Unix time in milliseconds.
const (
	minUnixSeconds      = 1e8
	minUnixMilliseconds = 1e11
)

// parseReset reads seconds, a Unix time, a date, or a duration such as "6m0s".
func parseReset(text string, header http.Header) (time.Duration, bool) {
	date, ok := parseDate(text)
	if number, isNumber := parseNumber(text); isNumber {
		if number < minUnixSeconds {
			return convertSeconds(number), true
		}
		if number >= minUnixMilliseconds {
			number /= 1000
		}
		date, ok = time.Unix(0, 0).Add(convertSeconds(number).Round(time.Millisecond)), true
	}
	if ok {
		return max(date.Sub(getServerTime(header)), 0), true
	}
	duration, err := time.ParseDuration(strings.TrimSpace(text))
	return duration, err == nil && duration >= 0
}

// parseNumber reads a decimal number without a sign. Some servers send
// fractions, which RFC 9110 does not allow.
func parseNumber(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	if text == "" || strings.TrimLeft(text, "0123456789.") != "" {
		return 0, false
	}
	number, err := strconv.ParseFloat(text, 64)
	return number, err == nil || math.IsInf(number, 1)
}

func convertSeconds(seconds float64) time.Duration {
	if nanoseconds := math.Round(seconds * float64(time.Second)); nanoseconds < math.MaxInt64 {
		return time.Duration(nanoseconds)
	}
	return math.MaxInt64
}

// dateLayouts are the forms that servers send beside those of http.ParseTime.
var dateLayouts = []string{time.RFC1123Z, time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700"}

func parseDate(text string) (time.Time, bool) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, false
	}
	// A server written in Go may have used time.RFC1123, which says UTC.
	date, err := http.ParseTime(strings.Replace(text, " UTC", " GMT", 1))
	for _, layout := range dateLayouts {
		if err != nil {
			date, err = time.Parse(layout, text)
		}
	}
	return date, err == nil
}

// getServerTime returns the time by the server's clock, which need not agree with ours.
func getServerTime(header http.Header) time.Time {
	if date, ok := parseDate(header.Get("Date")); ok {
		return date
	}
	return time.Now()
}
