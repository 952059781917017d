package hubcmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/backup"
)

func parseRecipients(written []string) ([]age.Recipient, error) {
	if len(written) == 0 {
		return nil, nil
	}
	recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(written, "\n")))
	if err != nil { // its text could quote a private key that was given by mistake
		return nil, hint.Wrap(cli.Usagef("--encrypt-to needs a public key, which starts with age1"), `"age-keygen" makes a pair`)
	}
	return recipients, nil
}

// encrypting gives write a writer that encrypts, or w itself if there are no recipients.
func encrypting(w io.Writer, recipients []age.Recipient, write func(io.Writer) error) error {
	if len(recipients) == 0 {
		return write(w)
	}
	encrypted, err := age.Encrypt(w, recipients...)
	if err != nil {
		return err
	}
	return errors.Join(write(encrypted), encrypted.Close())
}

func addIdentityFlag(cmd *cobra.Command, identity *string) {
	cmd.Flags().StringVar(identity, "identity", "", "the `FILE` with the age key that opens an encrypted backup")
}

// openBackup reads and checks a whole backup.
func openBackup(name, identityFile string) (_ *backup.Plan, closeFile func(), err error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, nil, err
	}
	closeFile = func() { _ = file.Close() }
	var plan *backup.Plan
	plain, err := decrypted(file, identityFile)
	if err == nil {
		if plan, err = backup.Check(plain); err != nil {
			err = hint.Wrap(fmt.Errorf("%s: %w", name, err), "use another backup; nothing was restored")
		}
	}
	if err != nil {
		closeFile()
	}
	return plan, closeFile, err
}

// ageMagic starts every file that age has encrypted.
const ageMagic = "age-encryption.org/"

func decrypted(file *os.File, identityFile string) (io.ReadSeeker, error) {
	start := make([]byte, len(ageMagic))
	if _, err := file.ReadAt(start, 0); err != nil || string(start) != ageMagic {
		return file, nil //nolint:nilerr // the check of the backup says what is wrong with it
	}
	if identityFile == "" {
		return nil, hint.Wrap(cli.Usagef("%s is encrypted", file.Name()), "pass its age key with --identity FILE")
	}
	data, err := files.Read(identityFile, files.MaxSettingsBytes)
	if err != nil {
		return nil, err
	}
	source, decodeErr := text.Decode(data)
	identities, parseErr := age.ParseIdentities(strings.NewReader(source))
	if decodeErr != nil || parseErr != nil {
		return nil, fmt.Errorf(`%s holds no age key: it needs a line that starts with AGE-SECRET-KEY-`, identityFile)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	plain, size, err := age.DecryptReaderAt(file, info.Size(), identities...)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be opened with %s: %w", file.Name(), identityFile, err)
	}
	return io.NewSectionReader(plain, 0, size), nil
}
