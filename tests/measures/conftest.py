from measured import offlens_command as offlens_command
