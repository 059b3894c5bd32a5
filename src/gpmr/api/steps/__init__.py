"""The steps that choose their own plan as the job runs, or run as several."""
