"""Files in, songs and labelled clips out."""
