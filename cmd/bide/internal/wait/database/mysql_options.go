package database

import (
	"cmp"
	"crypto/aes"
	"encoding/binary"
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bide/bide/cmd/bide/internal/wait/dsn"
	"github.com/bide/bide/cmd/bide/internal/wait/inputfile"
	"github.com/bide/bide/internal/lazyregexp"
)

// findMySQLCredentials completes d's credentials as the mysql client does: from
// option files, then from MYSQL_PWD. username is empty if there are none.
func findMySQLCredentials(d *dsn.DSN, cache *MySQLOptionCache) (username, password string, err error) {
	if username, password = d.GetCredentials(); username != "" && password != "" {
		return username, password, nil
	}
	options, err := cache.loadOptions(d.Parameters.GetValue("read_default_file", "default_file", "option_files"))
	if err != nil {
		return "", "", err
	}
	if username = cmp.Or(username, options["user"]); options["user"] == "" || options["user"] == username {
		password = cmp.Or(password, options["password"]) // never send one account's password for another
	}
	if password = cmp.Or(password, os.Getenv("MYSQL_PWD")); username == "" && password != "" {
		username = "root"
		if account, err := user.Current(); err == nil {
			username = account.Username
		}
	}
	return username, password, nil
}

// A MySQLOptionCache lets targets share one reading of the option files. Its
// zero value is ready to use. It is not safe for concurrent use.
type MySQLOptionCache struct{ optionsByFile map[string]mysqlOptions }

// loadOptions returns the options in file or, if that is empty, in the default files.
func (c *MySQLOptionCache) loadOptions(file string) (mysqlOptions, error) {
	if options, isCached := c.optionsByFile[file]; isCached {
		return options, nil
	}
	options := mysqlOptions{}
	for _, path := range listOptionFiles(file) {
		if err := options.readFile(path, 0); err != nil {
			return nil, err
		}
	}
	if c.optionsByFile == nil {
		c.optionsByFile = map[string]mysqlOptions{}
	}
	c.optionsByFile[file] = options
	return options, nil
}

func listOptionFiles(file string) []string {
	if file != "" {
		return []string{file}
	}
	paths := []string{"/etc/my.cnf", "/etc/mysql/my.cnf"}
	if directory := os.Getenv("MYSQL_HOME"); directory != "" {
		paths = append(paths, filepath.Join(directory, "my.cnf"))
	}
	if directory, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(directory, ".my.cnf"), filepath.Join(directory, loginFileName))
	}
	return paths
}

// mysqlOptions holds the options of the groups that the mysql client reads.
type mysqlOptions map[string]string

const maxIncludeDepth = 10

var (
	clientGroups  = []string{"client", "mysql", "client-server", "client-mariadb", "mariadb-client"}
	optionPattern = lazyregexp.New(`^(\w+)\s*=\s*(?:"(.*)"|'(.*)'|([^#]*?))\s*(?:#.*)?$`)
	optionEscapes = strings.NewReplacer(`\\`, `\`, `\s`, " ", `\t`, "\t", `\n`, "\n", `\r`, "\r", `\b`, "\b", `\"`, `"`, `\'`, "'")
)

// readFile skips a file that cannot be opened, as the mysql client does.
func (o mysqlOptions) readFile(path string, depth int) error {
	if depth > maxIncludeDepth {
		return errors.New("MySQL option files are nested more than 10 deep")
	}
	text, err := inputfile.ReadText(path)
	if errors.Is(err, inputfile.ErrTooLarge) {
		return err
	}
	if filepath.Base(path) == loginFileName {
		text = decodeLoginFile(text)
	}
	isClientGroup := false
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		var included []string
		if directory, ok := strings.CutPrefix(line, "!includedir"); ok {
			included, _ = filepath.Glob(filepath.Join(strings.TrimSpace(directory), "*.cnf"))
		} else if file, ok := strings.CutPrefix(line, "!include"); ok {
			included = []string{strings.TrimSpace(file)}
		} else if group, ok := strings.CutPrefix(line, "["); ok {
			group, _, _ = strings.Cut(group, "]")
			isClientGroup = slices.Contains(clientGroups, strings.ToLower(strings.TrimSpace(group)))
		} else if match := optionPattern().FindStringSubmatch(line); match != nil && isClientGroup {
			o[match[1]] = optionEscapes.Replace(match[2] + match[3] + match[4])
		}
		for _, path := range included {
			if err := o.readFile(path, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// loginFileName is the option file that mysql_config_editor writes.
const loginFileName = ".mylogin.cnf"

// decodeLoginFile returns the text of a login file, up to any damage. The file
// has 4 unused bytes, a 20-byte key, and then each line's length and AES-128-ECB blocks.
func decodeLoginFile(data []byte) (text []byte) {
	const keyOffset, headerSize, lengthSize = 4, 24, 4
	if len(data) < headerSize {
		return nil
	}
	var key [aes.BlockSize]byte
	for i, b := range data[keyOffset:headerSize] {
		key[i%len(key)] ^= b
	}
	cipher, _ := aes.NewCipher(key[:]) // fails only for another key size
	for data = data[headerSize:]; len(data) > lengthSize; {
		size := uint64(binary.LittleEndian.Uint32(data))
		if data = data[lengthSize:]; size == 0 || size%aes.BlockSize != 0 || size > uint64(len(data)) {
			break
		}
		line := data[:size]
		for block := range slices.Chunk(line, aes.BlockSize) {
			cipher.Decrypt(block, block)
		}
		paddingSize := min(int(line[size-1]), len(line))
		text, data = append(text, line[:len(line)-paddingSize]...), data[size:]
	}
	return text
}
