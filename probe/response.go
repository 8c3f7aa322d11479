package probe

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bide/bide/internal/lazyregexp"
	"github.com/bide/bide/internal/redact"
)

const (
	excerptReadSize    = 4 << 10
	excerptReadTimeout = 100 * time.Millisecond // a stalled body must not delay the next probe
	maxExcerptLength   = 120                    // in runes
	minTokenLength     = 6                      // a shorter query value, such as "true", is too common to mask
)

func (h HTTP) checkResponse(ctx context.Context, resp *http.Response, u *url.URL) error {
	// A connection that has switched protocols no longer obeys the context.
	defer context.AfterFunc(ctx, func() { resp.Body.Close() })()
	if code := resp.StatusCode; !slices.Contains(h.Status, code) && (len(h.Status) > 0 || code/100 != 2) {
		return h.newStatusError(resp, u)
	}
	limited := &io.LimitedReader{R: resp.Body, N: maxBodySize + 1}
	var body io.Reader = limited
	if len(h.Fields) > 0 {
		document, err := io.ReadAll(limited)
		if err != nil {
			return fmt.Errorf("reading the body: %w", err)
		}
		if limited.N == 0 {
			return errors.New("the JSON body is larger than 4 MiB")
		}
		if err := checkFields(document, h.Fields, h.collectSecrets(u)); err != nil {
			return err
		}
		body = bytes.NewReader(document)
	}
	switch {
	case h.Body == nil || h.Body.MatchReader(bufio.NewReader(body)):
		return nil
	case limited.N == 0:
		return errors.New("the first 4 MiB of the body do not match")
	case ctx.Err() != nil:
		return errors.New("the body has not matched, and does not end")
	}
	return errors.New("the body does not match")
}

func (h HTTP) newStatusError(resp *http.Response, u *url.URL) error {
	message := strings.TrimSpace(fmt.Sprint("status ", resp.StatusCode, " ", http.StatusText(resp.StatusCode)))
	if excerpt := formatExcerpt(readBodyText(resp), h.collectSecrets(u)); excerpt != "" && !strings.HasSuffix(message, excerpt) {
		message += ": " + excerpt
	}
	err := errors.New(message)
	if resp.StatusCode == http.StatusUnauthorized && (u.User != nil || resp.Request.Header.Get("Authorization") != "") {
		return MarkRejected(err)
	}
	return err
}

var (
	htmlTitlePattern  = lazyregexp.New(`(?is)<title[^>]*>(.*?)</title>`)
	htmlMarkupPattern = lazyregexp.New(`(?is)<(?:script|style)\b.*?(?:</(?:script|style)>|$)|<[^>]*>?`)
)

// readBodyText returns the start of a textual body, or the title of an HTML page.
func readBodyText(resp *http.Response) string {
	defer time.AfterFunc(excerptReadTimeout, func() { resp.Body.Close() }).Stop()
	body, err := io.ReadAll(io.LimitReader(resp.Body, excerptReadSize))
	if err != nil || len(body) == excerptReadSize { // the last word may be the prefix of a secret
		body = body[:bytes.LastIndexAny(body, " \n\"<>")+1]
	}
	switch contentType := http.DetectContentType(body); {
	case !utf8.Valid(body) || bytes.IndexByte(body, 0) >= 0:
		return ""
	case !strings.HasPrefix(contentType, "text/html"):
		return string(body)
	}
	if title := htmlTitlePattern().FindSubmatch(body); title != nil {
		body = title[1]
	}
	return html.UnescapeString(htmlMarkupPattern().ReplaceAllString(string(body), " "))
}

// formatExcerpt returns text as one short line without control characters or secrets.
func formatExcerpt(text string, secrets redact.Secrets) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) || unicode.IsSpace(r) {
			return r
		}
		return -1
	}, text)
	runes := []rune(strings.Join(strings.Fields(secrets.RedactText(text)), " "))
	if len(runes) > maxExcerptLength {
		return string(runes[:maxExcerptLength]) + "…"
	}
	return string(runes)
}

// collectSecrets returns the parts of the request that a body may echo.
func (h HTTP) collectSecrets(u *url.URL) redact.Secrets {
	secrets := redact.CollectSecrets(u)
	for _, values := range u.Query() {
		secrets = append(secrets, slices.DeleteFunc(values, func(value string) bool { return len(value) < minTokenLength })...)
	}
	for _, values := range h.Header {
		for _, value := range values {
			secrets = append(secrets, value, value[strings.LastIndex(value, " ")+1:]) // the token of "Bearer token"
		}
	}
	for _, secret := range secrets {
		quoted, _ := json.Marshal(secret)
		secrets = append(secrets, string(quoted[1:len(quoted)-1]), strings.ReplaceAll(secret, "/", `\/`))
	}
	return secrets
}
