package httpretry

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const unknownLength = -1

// A byteRange is the bytes from start up to end, exclusive, out of total. Either
// of end and total may be unknownLength.
type byteRange struct{ start, end, total int64 }

// parseContentRange reads "bytes 0-499/1234" or "bytes 0-499/*" (RFC 9110, section 14.4).
func parseContentRange(text string) (byteRange, bool) {
	unit, text, _ := strings.Cut(strings.TrimSpace(text), " ")
	firstText, text, _ := strings.Cut(text, "-")
	lastText, totalText, _ := strings.Cut(text, "/")
	first, firstErr := strconv.ParseUint(firstText, 10, 62)
	last, lastErr := strconv.ParseUint(lastText, 10, 62)
	if !strings.EqualFold(unit, "bytes") || firstErr != nil || lastErr != nil || last < first {
		return byteRange{}, false
	}
	if totalText == "*" {
		return byteRange{int64(first), int64(last) + 1, unknownLength}, true
	}
	total, err := strconv.ParseUint(totalText, 10, 62)
	return byteRange{int64(first), int64(last) + 1, int64(total)}, err == nil && last < total
}

// getResponseRange returns the part of the resource that resp's body holds.
func getResponseRange(resp *http.Response) (byteRange, bool) {
	if resp.StatusCode == http.StatusOK {
		return byteRange{0, resp.ContentLength, resp.ContentLength}, true
	}
	if resp.StatusCode != http.StatusPartialContent {
		return byteRange{}, false
	}
	r, ok := parseContentRange(resp.Header.Get("Content-Range"))
	return r, ok && (resp.ContentLength == unknownLength || resp.ContentLength == r.end-r.start)
}

// A representation identifies one version and encoding of a resource.
type representation struct{ entityTag, lastModified, encoding string }

func getRepresentation(header http.Header) representation {
	return representation{header.Get("Etag"), header.Get("Last-Modified"), header.Get("Content-Encoding")}
}

// minModificationAge is the age from which Last-Modified is a strong validator,
// with a margin for clock skew (RFC 9110, section 8.8.2.2).
const minModificationAge = time.Minute

// getStrongValidator returns the value for If-Range, or "" if there is none.
// responseDate is the Date header.
func (r representation) getStrongValidator(responseDate string) string {
	if r.entityTag != "" {
		if strings.HasPrefix(strings.ToUpper(r.entityTag), "W/") {
			return "" // and If-Range must not fall back to a date
		}
		return r.entityTag
	}
	modified, hasModified := parseDate(r.lastModified)
	if date, hasDate := parseDate(responseDate); hasModified && hasDate && date.Sub(modified) >= minModificationAge {
		return r.lastModified
	}
	return ""
}

// checkSame returns an error unless resp holds bytes of r.
func (r representation) checkSame(resp *http.Response) error {
	other := getRepresentation(resp.Header)
	switch {
	case other.entityTag != r.entityTag:
		return fmt.Errorf("ETag changed from %q to %q", r.entityTag, other.entityTag)
	case r.entityTag == "" && other.lastModified != r.lastModified: // mirrors share an ETag, but not a date
		return fmt.Errorf("Last-Modified changed from %q to %q", r.lastModified, other.lastModified)
	case resp.Uncompressed:
		return fmt.Errorf("Content-Encoding changed from %q to a compressed one", r.encoding)
	case other.encoding != r.encoding:
		return fmt.Errorf("Content-Encoding changed from %q to %q", r.encoding, other.encoding)
	}
	return nil
}

// checkRemainder returns an error unless resp holds exactly remainder of r.
func checkRemainder(resp *http.Response, r representation, remainder byteRange) error {
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return fmt.Errorf("the response to a Range request has status %d", resp.StatusCode)
	}
	if err := r.checkSame(resp); err != nil {
		return err
	}
	actual, ok := getResponseRange(resp)
	if remainder.end == unknownLength && (actual.total != unknownLength || resp.StatusCode == http.StatusOK) {
		remainder.end = actual.total
	}
	hasSameTotal := actual.total == remainder.total || actual.total == unknownLength || remainder.total == unknownLength
	switch {
	case ok && actual.start == remainder.start && actual.end == remainder.end && hasSameTotal:
		return nil
	case resp.StatusCode == http.StatusOK:
		return errors.New("the server ignored the Range header")
	}
	return fmt.Errorf("Content-Range %q with Content-Length %d is not the requested range", resp.Header.Get("Content-Range"), resp.ContentLength)
}
