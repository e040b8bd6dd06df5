"""Every record that the loop stores."""
