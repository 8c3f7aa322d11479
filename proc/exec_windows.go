package proc

import (
	"context"
	"errors"
	"os"
)

func replaceProcess(c *Cmd) error {
	c.Stdin, c.Stdout, c.Stderr, c.Wrapper = os.Stdin, os.Stdout, os.Stderr, true
	err := c.Once(context.Background())
	if _, own := errors.AsType[*Error](err); !own {
		Exit(err)
	}
	return err
}
