"""One file for each model. `registry` lists them, and `winnowrec.NAME` imports one."""
