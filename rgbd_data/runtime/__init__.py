"""What every command needs from the computer: files, size limits, devices, threads, Ray and downloads."""
