package dsn

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

var errInvalidHost = errors.New("the host is neither a name nor an IP address")

// parseAddresses parses a comma-separated list of host:port.
func parseAddresses(text string) (*DSN, error) {
	d := &DSN{Protocol: TCP}
	for address := range strings.SplitSeq(text, ",") {
		address = strings.TrimSpace(address)
		_, _, err := net.SplitHostPort(address)
		switch {
		case strings.Contains(address, " "):
			return nil, errors.New("it contains a space: give each target as a separate argument")
		case err != nil && net.ParseIP(address[:max(strings.LastIndex(address, ":"), 0)]) != nil:
			return nil, errors.New("an IPv6 address requires brackets, as in [::1]:8080")
		case err != nil || strings.ContainsAny(text, "/@?#"):
			return nil, errors.New("expected host:port or a URL (file://… for a file), and -- before a program")
		}
		host, err := ParseHost(address)
		if err != nil {
			return nil, err
		}
		d.Hosts = append(d.Hosts, host)
	}
	return d, nil
}

// ParseHost parses host, host:port, [IPv6]:port or an absolute path, which may
// contain colons and may be followed by a port too.
func ParseHost(address string) (Host, error) {
	host := Host{Name: address}
	if i := strings.LastIndex(address, ":"); i > strings.LastIndex(address, "]") {
		port := address[i+1:]
		if host.IsSocket() && !isDecimal(port) {
			return host, nil
		}
		if err := ValidatePort(port); err != nil {
			return Host{}, err
		}
		host = Host{address[:i], port}
	}
	if inner, hasBracket := strings.CutPrefix(host.Name, "["); hasBracket {
		inner, hasBracket = strings.CutSuffix(inner, "]")
		if ip, err := netip.ParseAddr(inner); err != nil || !ip.Is6() || !hasBracket {
			return Host{}, errInvalidHost
		}
		return Host{inner, host.Port}, nil
	}
	if host.Name == "" || host.IsSocket() || IsValidHost(host.Name) && !strings.Contains(host.Name, ":") {
		return host, nil
	}
	return Host{}, errInvalidHost
}

// ValidatePort returns an error unless port is a number from 1 to 65535.
func ValidatePort(port string) error {
	if !isDecimal(port) {
		return errors.New("the port is not a number")
	}
	// The value is not quoted: in postgres://user:123456 it is a password.
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return errors.New("the port is out of range: expected 1 to 65535")
	}
	return nil
}

func isDecimal(text string) bool { return text != "" && strings.TrimLeft(text, "0123456789") == "" }

// IsValidHost reports whether host is an IP address or a valid DNS name. A
// resolver reports an invalid name only as not found, which --gone would accept.
func IsValidHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.TrimLeft(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" ||
			strings.Trim(label, "-") != label {
			return false
		}
	}
	return len(name) <= 253 && strings.TrimLeft(name, "0123456789.") != ""
}
